"""The programs: the commands, the page, and the table's project that both work on."""
