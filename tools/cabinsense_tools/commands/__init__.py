"""The commands of the desk tools. These modules stay light: heavy imports happen inside the commands."""
