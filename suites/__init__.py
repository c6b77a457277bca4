"""The packaged suites, which `orbital-bench run NAME` finds by name."""
