// Remoted makes the system calls that a test asks for, in one of the lab's guests. See package remote.
//
//	remoted ADDRESS
package main

import (
	"fmt"
	"log"
	"net"
	"os"

	"github.com/terracefs/terrace/integration/internal/remote"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: remoted ADDRESS")
	}
	l, err := net.Listen("tcp", net.JoinHostPort(os.Args[1], remote.Port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	log.Fatal(remote.Serve(l))
}
