package backend

import (
	"net/http"
	"sync/atomic"
	"time"
)

// MaxClockDrift is the difference from a Date header above which the offset is reset.
const MaxClockDrift = 3 * time.Second

// ServerClock reads Date headers. They hold whole seconds; the local clock supplies the fraction, so that two reads
// of a key within one second still have an order.
type ServerClock struct {
	offset atomic.Int64
}

// ObserveDate updates the offset from the Date header of a response that has just arrived, and returns the server's
// time.
func (c *ServerClock) ObserveDate(dateHeader string) time.Time {
	local := time.Now().UTC()
	estimate := local.Add(time.Duration(c.offset.Load()))
	date, err := http.ParseTime(dateHeader)
	switch {
	case err != nil:
		return estimate.Truncate(time.Microsecond)
	case estimate.Sub(date).Abs() > MaxClockDrift:
		estimate = date.Add(time.Duration(local.Nanosecond()))
		c.offset.Store(int64(estimate.Sub(local)))
	case estimate.Before(date):
		estimate = date
		c.offset.Store(int64(estimate.Sub(local)))
	}
	return date.Add(min(estimate.Sub(date), time.Second-1).Truncate(time.Microsecond)).UTC()
}

// EstimateTime returns the server's time without a request.
func (c *ServerClock) EstimateTime() time.Time {
	return time.Now().Add(time.Duration(c.offset.Load()))
}
