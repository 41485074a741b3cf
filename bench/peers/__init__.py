"""The benchmark's steps in other frameworks. Each module imports only its own framework."""
