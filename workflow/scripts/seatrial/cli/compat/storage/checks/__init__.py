"""The checks of `validate`, under the numbers of v3.0's rules."""
