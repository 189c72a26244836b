// Command pages maps a file, and touches each of its pages two calls deep.
package main

import (
	"os"
	"syscall"
)

var sum byte

//go:noinline
func touchPages(data []byte) {
	for at := 0; at < len(data); at += os.Getpagesize() {
		sum += data[at]
	}
}

//go:noinline
func load(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	status, err := file.Stat()
	if err != nil {
		return err
	}
	data, err := syscall.Mmap(int(file.Fd()), 0, int(status.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	if err := syscall.Madvise(data, syscall.MADV_RANDOM); err != nil {
		return err
	}
	touchPages(data)
	return nil
}

func main() {
	if err := load(os.Args[1]); err != nil {
		panic(err)
	}
}
