"""Jobs as YARN applications, with a folder for each route by which one is started."""
