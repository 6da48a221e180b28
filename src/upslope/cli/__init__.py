"""The `upslope` command: a file per command. Only this package prints or exits."""
