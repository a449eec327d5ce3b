"""One file to the data of each of its cases: `include`, `vars`, `matrix` and `cases`."""
