"""The slow program that docs/guide.md follows. It knows nothing of faultmap.

    python3 shop.py create     makes orders.db, of about 160 MiB, in the current folder
    python3 shop.py balances   adds up the orders of 100 customers

It needs only Python's standard library.
"""

import argparse
import random
import sqlite3
import time
from contextlib import closing

CUSTOMERS = 8_000
ORDERS = 160_000

SCHEMA = """
DROP TABLE IF EXISTS customers;
DROP TABLE IF EXISTS orders;
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, receipt BLOB);
"""

BALANCE = """
SELECT name, (SELECT sum(cents) FROM orders WHERE customer = customers.id)
FROM customers WHERE id = ?
"""


def create(database: sqlite3.Connection) -> None:
    """Orders are stored as they came in, so one customer's lie all over the file."""
    chance = random.Random(1)
    customers = ((number, f"customer {number}") for number in range(CUSTOMERS))
    orders = ((chance.randrange(CUSTOMERS), chance.randrange(10_000)) for _ in range(ORDERS))
    database.executescript(SCHEMA)
    with database:
        database.executemany("INSERT INTO customers VALUES (?, ?)", customers)
        database.executemany("INSERT INTO orders VALUES (NULL, ?, ?, zeroblob(900))", orders)
        database.execute("CREATE INDEX by_customer ON orders (customer)")


def balances(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA mmap_size = 1000000000")
    customers = random.Random(2).sample(range(CUSTOMERS), 100)
    start = time.monotonic()
    cents = sum(database.execute(BALANCE, [number]).fetchone()[1] for number in customers)
    milliseconds = (time.monotonic() - start) * 1000
    print(f"{len(customers)} customers owe {cents / 100:,.2f} ({milliseconds:.0f} ms)")


def main() -> None:
    jobs = {"create": create, "balances": balances}
    parser = argparse.ArgumentParser(description="A shop's orders, in SQLite.")
    parser.add_argument("job", choices=jobs)
    job = parser.parse_args().job
    mode = "rwc" if job == "create" else "rw"
    try:
        database = sqlite3.connect(f"file:orders.db?mode={mode}", uri=True)
    except sqlite3.OperationalError as error:
        parser.error(f"orders.db: {error}; the job 'create' makes it")
    with closing(database):
        jobs[job](database)


if __name__ == "__main__":
    main()
