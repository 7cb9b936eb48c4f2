"""From a path to one data set.

files         lists every file with its format, and unpacks archives
names         what a name says: the part, the shard, the data set
grouping      sorts the files into data sets
scan          chooses one of them, and accounts for the other files
assembly      has a set's files read, and puts their pieces together
picture_sets  the same for pictures, whose labels are in their paths
"""
