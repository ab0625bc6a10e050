package gcs

import "time"

// ShortenBackoff makes the retries of s quick.
func (s *Service) ShortenBackoff() {
	s.retryPolicy = retryPolicy{initialBackoff: time.Millisecond, maxBackoff: 10 * time.Millisecond}
}
