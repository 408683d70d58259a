# Tests of the examples.
