"""Make, publish, find and install packages of tools. The command line is its interface."""
