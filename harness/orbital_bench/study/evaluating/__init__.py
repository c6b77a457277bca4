"""`orbital-bench evaluate`: one decoder on one set of files, with no study around it."""
