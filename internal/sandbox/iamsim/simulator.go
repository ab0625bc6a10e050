package iamsim

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/daemon"
)

//go:embed simulator.cjs
var simulatorScript string

// roleDocuments holds a role's policies as JSON texts.
type roleDocuments struct {
	ARN      string   `json:"arn"`
	Trust    string   `json:"trust,omitempty"`
	Policies []string `json:"policies"`
	Boundary string   `json:"boundary,omitempty"`
}

// request is made by the role or, if Service is set, by that service against the role's trust policy.
type request struct {
	Service  string            `json:"service,omitempty"`
	Action   string            `json:"action"`
	Resource string            `json:"resource"`
	Context  map[string]string `json:"context"`
}

type batch struct {
	Role     roleDocuments `json:"role"`
	Requests []request     `json:"requests"`
}

type batchResult struct {
	// Decisions has, for each request, Allowed, ImplicitlyDenied, ExplicitlyDenied or an error message.
	Decisions        []string `json:"decisions"`
	DocumentProblems []string `json:"documentProblems"`
}

// simulator is a Node.js process, which exits when this process does and its standard input closes.
type simulator struct {
	mu     sync.Mutex
	input  *json.Encoder
	output *json.Decoder
}

var startSharedSimulator = sync.OnceValues(func() (*simulator, error) {
	path, err := daemon.Find("node-iamsim")
	if err != nil {
		return nil, err
	}
	// Tests cannot know when the process starts, so it must not depend on their working directory.
	cmd := exec.Command(path, "--eval", simulatorScript)
	cmd.Dir, cmd.Stderr = "/", os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &simulator{input: json.NewEncoder(stdin), output: json.NewDecoder(stdout)}, cmd.Start()
})

func simulateBatch(b batch) (result batchResult, err error) {
	s, err := startSharedSimulator()
	if err != nil {
		return result, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.input.Encode(b); err != nil {
		return result, fmt.Errorf("write to the simulator: %w", err)
	}
	if err := s.output.Decode(&result); err != nil {
		return result, fmt.Errorf("read from the simulator: %w", err)
	}
	return result, nil
}
