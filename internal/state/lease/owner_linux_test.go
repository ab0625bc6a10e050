package lease

import (
	"os/exec"
	"testing"
	"time"
)

func TestAKilledProcessIsGoneBeforeItIsReaped(t *testing.T) {
	child := exec.Command("sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	me, other := Owner{Host: "here", PID: 1}, Owner{Host: "here", PID: child.Process.Pid}
	if IsExpired(other, me, 0) {
		t.Error("a running process is taken to be gone")
	}
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Wait() }()
	for start := time.Now(); !IsExpired(other, me, 0); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("a killed process is taken to be running")
		}
	}
}
