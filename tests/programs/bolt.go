// bolt fill|read DATABASE: makes a bbolt database, or reads all of it and says its misses.
package main

import (
	"fmt"
	"log"
	"os"
	"sync"
	"syscall"

	"go.etcd.io/bbolt"
)

const buckets, keys = 4, 5000

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func misses() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Majflt
}

func fill(tx *bbolt.Tx) error {
	for name := byte(0); name < buckets; name++ {
		bucket, err := tx.CreateBucket([]byte{name})
		check(err)
		for key := 0; key < keys; key++ {
			check(bucket.Put([]byte(fmt.Sprintf("%08d", key)), make([]byte, 200)))
		}
	}
	return nil
}

func read(db *bbolt.DB) {
	var readers sync.WaitGroup
	for name := byte(0); name < buckets; name++ {
		readers.Add(1)
		go func(name byte) {
			defer readers.Done()
			check(db.View(func(tx *bbolt.Tx) error {
				return tx.Bucket([]byte{name}).ForEach(func(_, _ []byte) error { return nil })
			}))
		}(name)
	}
	readers.Wait()
}

func main() {
	before := misses()
	db, err := bbolt.Open(os.Args[2], 0o600, nil)
	check(err)
	if os.Args[1] == "fill" {
		check(db.Update(fill))
	} else {
		read(db)
	}
	check(db.Close())
	fmt.Printf("misses=%d\ntotal=%d\n", misses()-before, misses())
}
