// A run's layers, as a table and as a trace.
#include "run/run.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct shape_text shape_text(kilnn_list shape) {
    struct shape_text result = {"scalar"};
    for (int i = 0, used = 0; i < shape.count; i++)
        used += snprintf(result.text + used, sizeof result.text - (size_t)used, "%s%" PRId64,
                         i ? "x" : "", shape.values[i]);
    return result;
}

static double rate_of(double flops, double seconds) {
    return flops / fmax(seconds, 1e-9) * 1e-9;
}

static void print_figures(double seconds, double total, double flops, double peak) {
    printf("%10.1f %5.1f%% %9.1f %4.0f%%  ", seconds * 1e6, 100 * seconds / fmax(total, 1e-9),
           rate_of(flops, seconds), 100 * rate_of(flops, seconds) / peak);
}

static int widest(int width, const char *text) {
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

void print_profile(const kilnn_layer *layers, const double *seconds, int count, double peak) {
    double total = 0, flops = 0;
    int operations = widest(0, "operations"), kernel = widest(0, "kernel"),
        shape = widest(0, "result");
    for (int i = 0; i < count; i++) {
        total += seconds[i];
        flops += layers[i].flops;
        operations = widest(operations, layers[i].operations);
        kernel = widest(kernel, layers[i].kernel);
        shape = widest(shape, shape_text(layers[i].shape).text);
    }
    printf("\n%10s %6s %9s %5s  %-*s  %-*s  %-*s  name\n", "time us", "share", "GFLOP/s", "peak",
           operations, "operations", kernel, "kernel", shape + 5, "result");
    for (int i = 0; i < count; i++) {
        print_figures(seconds[i], total, layers[i].flops, peak);
        printf("%-*s  %-*s  %-4s %-*s  ", operations, layers[i].operations, kernel,
               layers[i].kernel, kilnn_type_name(layers[i].type), shape,
               shape_text(layers[i].shape).text);
        print_plain(stdout, layers[i].name);
        putchar('\n');
    }
    print_figures(total, total, flops, peak);
    printf("total of %d layers; the peak is %.0f GFLOP/s\n", count, peak);
}

// Chrome's trace events. Times are whole nanoseconds, so that rounding makes no layers overlap.
void write_trace(FILE *file, const kilnn_layer *layers, int count) {
    fputs(
        "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n"
        "{\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", \"args\": {\"name\": \"kilnn\"}}",
        file);
    for (const kilnn_layer *layer = layers; layer < layers + count; layer++) {
        const double start = ceil(layer->start * 1e9);
        const double length = fmax(0, floor((layer->start + layer->seconds) * 1e9) - start - 1);
        fprintf(file, ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f",
                start / 1e3, length / 1e3);
        fputs(", \"name\": ", file);
        print_json(file, layer->operations);
        fputs(", \"args\": {\"name\": ", file);
        print_json(file, layer->name);
        fprintf(file, ", \"kernel\": \"%s\", \"result\": \"%s %s\", \"gflops\": %.1f}}",
                layer->kernel, kilnn_type_name(layer->type), shape_text(layer->shape).text,
                rate_of(layer->flops, layer->seconds));
    }
    fputs("\n]}\n", file);
}
