"""What each kind of plugin must do, as checks that its author can run.

A contract is a generator. It yields each clause once it has held, and raises at the first that does not.
"""
