"""The package that `plugins new` writes, with one template for each kind of plugin."""
