"""For those who write a plugin: a package to start from, and the contract that it must keep."""
