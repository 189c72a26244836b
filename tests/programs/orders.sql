-- A SQLite database of about 25 MB, with an index that scatters lookups over the table.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, details BLOB);
INSERT INTO orders SELECT value, value * 7919 % 5000, randomblob(450) FROM generate_series(1, 50000);
CREATE INDEX by_customer ON orders (customer);
