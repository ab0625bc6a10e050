//go:build unix

package fdlimit

import "syscall"

// readLimit returns the soft limit, which the Go runtime has already raised to the hard one.
func readLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return maxLimit
	}
	return int(min(limit.Cur, maxLimit))
}
