# Tests of the package.
