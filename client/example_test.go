package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"

	"github.com/terracefs/terrace/client"
)

func Example() {
	c, err := client.Dial(context.Background(), "mds:2049", "ai", client.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()

	config, err := c.ReadFile("runs/7/config.json")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		fmt.Println("a new run")
	case err != nil:
		log.Print(err)
	default:
		fmt.Printf("resuming with %s\n", config)
	}
}

// A checkpoint gets its name only once it is whole and durable.
func ExampleClient_Create() {
	c, err := client.Dial(context.Background(), "mds:2049", "ai/runs/7", client.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()

	f, err := c.Create("model.pt.partial")
	if err != nil {
		log.Print(err)
		return
	}
	_, err = io.Copy(f, os.Stdin)
	// Writes go in the background, so Close may be the first to know that one failed.
	if err := errors.Join(err, f.Close()); err != nil {
		log.Print(err)
		return
	}
	if err := c.Rename("model.pt.partial", "model.pt"); err != nil {
		log.Print(err)
	}
}

func ExampleClient_ReadFiles() {
	c, err := client.Dial(context.Background(), "mds:2049", "ai/datasets", client.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()

	names, err := fs.Glob(c, "images/*/*.jpg")
	if err != nil {
		log.Print(err)
		return
	}
	for file, err := range c.ReadFiles(names) {
		if err != nil {
			log.Print(err) // the other files still follow
			continue
		}
		fmt.Println(file.Name, len(file.Data))
	}
}
