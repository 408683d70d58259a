// Stands in for libFuzzer's main: gives a fuzzer each file named, and each file of each folder.
#include <dirent.h>
#include <sys/stat.h>

#include "fuzz.h"

// The fuzzers' own mutators call this, but a replay never calls those.
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most) {
    (void)data, (void)size, (void)most;
    abort();
}

static void replay_file(const char *path, size_t size) {
    // Named first, so that a crash follows its input.
    printf("%s\n", path);
    fflush(stdout);
    FILE *file = fopen(path, "rb");
    uint8_t *data = malloc(size ? size : 1);
    REQUIRE(file && data && fread(data, 1, size, file) == size, "cannot read %s", path);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

// Returns the number of files.
static int replay(const char *path) {
    struct stat status;
    REQUIRE(stat(path, &status) == 0, "cannot find %s", path);
    if (!S_ISDIR(status.st_mode)) {
        replay_file(path, (size_t)status.st_size);
        return 1;
    }
    DIR *folder = opendir(path);
    REQUIRE(folder, "cannot list %s", path);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char inner[4096];
        snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name);
        if (entry->d_name[0] != '.')
            count += replay(inner);
    }
    closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    int count = 0;
    for (int i = 1; i < argc; i++)
        count += replay(argv[i]);
    REQUIRE(count > 0, "no inputs; usage: %s FILE_OR_FOLDER...", argv[0]);
    printf("Replayed %d inputs\n", count);
    return 0;
}
