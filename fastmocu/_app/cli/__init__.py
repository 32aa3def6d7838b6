"""The command line. `program` lists the commands."""
