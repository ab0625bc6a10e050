package daemon

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

var ready = regexp.MustCompile(`ready (\d+)`)

func TestServerExitsWhenSupervisorStdinCloses(t *testing.T) {
	d, err := Start(os.Environ(), ready, "sh", "-c", "echo ready $$; exec sleep 600")
	if err != nil {
		t.Fatal(err)
	}
	pid, _ := strconv.Atoi(d.URL)
	server, err := os.FindProcess(pid)
	if err != nil || server.Signal(syscall.Signal(0)) != nil {
		t.Fatalf("the server %d is not running: %v", pid, err)
	}
	d.Stop()
	if server.Signal(syscall.Signal(0)) == nil {
		t.Error("the server still runs")
	}
}

func TestStartReportsWhyAServerDied(t *testing.T) {
	if _, err := Start(nil, ready, "sh", "-c", "echo no such port >&2"); err == nil || !strings.Contains(err.Error(), "no such port") {
		t.Errorf("Start() = %v", err)
	}
}
