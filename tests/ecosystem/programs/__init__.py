"""Programs as the users of each library write them. `test_programs.py` runs their cases."""
