"""The code generators, and the record that describes a machine to the schedules."""
