"""The documented import path of the table reader. The code is in `askwise.io`."""
