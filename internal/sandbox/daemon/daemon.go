// Package daemon runs a server program that cannot outlive the process that started it.
package daemon

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const startTimeout = 3 * time.Minute

// supervisorScript kills the server once standard input closes, which happens however the parent ends.
const supervisorScript = `exec 3<&0; "$@" </dev/null 2>&1 & server=$!
(read -r _ <&3; kill -9 $server) >/dev/null 2>&1 &
wait $server`

// Daemon is a running server. It also stops when it is no longer referenced.
type Daemon struct {
	URL string

	cmd             *exec.Cmd
	supervisorStdin io.Closer
}

// Find returns the path of a program that the tests need.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: `make tools` installs it, and `make test` puts it on PATH", err)
	}
	return path, nil
}

// Start runs a program and waits for a line of output that matches ready, whose first group is the server's URL.
func Start(env []string, ready *regexp.Regexp, name string, args ...string) (*Daemon, error) {
	path, err := Find(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", supervisorScript, "sh", path}, args...)...)
	cmd.Env = env
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &Daemon{cmd: cmd, supervisorStdin: lifeline}
	giveUp := time.AfterFunc(startTimeout, func() { lifeline.Close() })
	defer giveUp.Stop()

	var said strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := ready.FindStringSubmatch(lines.Text()); match != nil {
			d.URL = match[1]
			go io.Copy(io.Discard, output) //nolint:errcheck // drained only so that the server never blocks
			return d, nil
		}
		fmt.Fprintln(&said, lines.Text())
	}
	d.Stop()
	return nil, fmt.Errorf("%s did not start:\n%s", name, &said)
}

// Stop kills the server and waits until it is gone.
func (d *Daemon) Stop() {
	d.supervisorStdin.Close()
	_ = d.cmd.Wait() // a killed server always reports failure
}
