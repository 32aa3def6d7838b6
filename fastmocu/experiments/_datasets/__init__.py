"""Find, download and read the data sets that the papers use."""
