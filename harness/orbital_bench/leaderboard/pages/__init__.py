"""The templates, stylesheet and script of the site."""
