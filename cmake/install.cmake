# Installation: the libraries, the headers, a CMake package and a pkg-config file.
