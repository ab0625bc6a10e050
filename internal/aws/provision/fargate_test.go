package provision

import (
	"testing"
)

func TestEveryDefaultJobSizeIsLegal(t *testing.T) {
	for _, vcpu := range append(FargateVCPUs(), 0) {
		if err := (JobSize{VCPU: vcpu}).CheckSize(); err != nil {
			t.Error(err)
		}
	}
	for _, size := range []JobSize{{VCPU: 0.25, Memory: 4096}, {VCPU: 8, Memory: 17 * 1024}, {Memory: 2}, {VCPU: -1}} {
		if size.CheckSize() == nil {
			t.Errorf("%+v passes", size)
		}
	}
}
