"""The built-in plugins. They register exactly as outsiders' do."""
