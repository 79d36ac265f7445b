"""One module a file format. Each has `read(file, options, scratch) -> Contents`.

A reader says what a file holds and leaves open what the file does not say, such as which way
round a table is. `ingestion` settles that with all the files in sight.
"""
