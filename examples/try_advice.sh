#!/bin/sh
# try_advice.sh FOLDER: tries `random` on a real workload that gains from it, and on one that loses.
# FOLDER is made on a disk, and takes 300 MB. It needs faultmap in PATH, and Python with numpy.
set -eu

folder=${1:?name a new folder on a disk}
python=${PYTHON:-python3}
stores=$(dirname "$0")/../benches/programs/stores.py

mkdir "$folder"
for store in numpy sqlite; do
    mkdir "$folder/$store"
    "$python" "$stores" "$store" make "$folder/$store"
done

echo "numpy draws a few rows of a large array:"
faultmap try --advise numpy/orders=random -- "$python" "$stores" numpy query "$folder/numpy"
echo
echo "SQLite looks up rows all over two databases, and scans one:"
faultmap try --advise 'sqlite/*=random' -- "$python" "$stores" sqlite query "$folder/sqlite"
