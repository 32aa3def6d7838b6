"""The command line. `program` lists the commands, and each has a module of its own."""
