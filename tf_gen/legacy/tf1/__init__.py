"""What lets a TensorFlow 1 script run unmodified. It changes the whole process, so only `tf_gen run` uses it.

`supplies.py` lists what is supplied. The other files are mostly named for what they replace.
"""
