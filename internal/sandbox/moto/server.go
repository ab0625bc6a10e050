// Package moto runs the moto emulator and talks to it.
package moto

import (
	"fmt"
	"os"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/daemon"
)

// firstAccount is the id that AWS's documentation uses; later accounts count up from it.
const firstAccount = 123456789012

var listening = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)`)

// Server is a running moto. Its accounts are isolated from each other.
type Server struct {
	URL string

	daemon   *daemon.Daemon
	accounts atomic.Int64
	// requestSemaphore allows one request at a time: moto has no locks, so its conditional writes would race.
	requestSemaphore sync.Mutex
}

// Shared returns this process's moto, which takes seconds to start and ends when the process does.
var Shared = sync.OnceValues(func() (*Server, error) {
	env := []string{
		"PATH=" + os.Getenv("PATH"),
		"AWS_EC2_METADATA_DISABLED=true",
		"MOTO_EC2_LOAD_DEFAULT_AMIS=false",
		"MOTO_DISABLE_GLOBAL_CORS=true",
	}
	d, err := daemon.Start(env, listening, "moto_server", "--host", "127.0.0.1", "--port", "0")
	if err != nil {
		return nil, err
	}
	return &Server{URL: d.URL, daemon: d}, nil
})

// NewAccount returns a client of an account that nobody has used.
func (s *Server) NewAccount(region string) Client {
	return Client{server: s, Account: fmt.Sprint(firstAccount + s.accounts.Add(1) - 1), Region: region}
}
