package provision

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const maxTagCount = 50

// The characters and lengths that IAM, CloudWatch Logs, DynamoDB and ECS all accept.
var (
	tagKeyPattern   = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+@-]{1,128}$`)
	tagValuePattern = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+@-]{0,256}$`)
)

// CheckLimits rejects tags that AWS would refuse on a resource that also has a tag for each non-empty one of settings.
func (t Tags) CheckLimits(settings map[string]string) error {
	const characters = "letters, digits, spaces and _.:/=+-@"
	for _, key := range slices.Sorted(maps.Keys(t)) {
		switch {
		case strings.HasPrefix(strings.ToLower(key), "aws:") || strings.HasPrefix(key, settingTagPrefix):
			return fmt.Errorf(`the tag key %q has a reserved prefix, "aws:" or %q`, key, settingTagPrefix)
		case !tagKeyPattern.MatchString(key):
			return fmt.Errorf("the tag key %q must have 1 to 128 %s", key, characters)
		case !tagValuePattern.MatchString(t[key]):
			return fmt.Errorf("the value of the tag %q must have at most 256 %s", key, characters)
		}
	}
	if count := len(t.WithSettings(settings)); count > maxTagCount {
		return fmt.Errorf("this resource can have %d tags, not %d: AWS allows %d, including the provider's own", maxTagCount-(count-len(t)), len(t), maxTagCount)
	}
	return nil
}

// CheckForRole rejects keys that differ only in case, which IAM refuses.
func (t Tags) CheckForRole() error {
	keysByLowerCase := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if other, exists := keysByLowerCase[strings.ToLower(key)]; exists {
			return fmt.Errorf("the tag keys %q and %q differ only in case, which IAM refuses", other, key)
		}
		keysByLowerCase[strings.ToLower(key)] = key
	}
	return nil
}

// CheckForSchedule rejects an empty value, which Scheduler refuses.
func (t Tags) CheckForSchedule() error {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if t[key] == "" {
			return fmt.Errorf("the tag %q has an empty value, which EventBridge Scheduler refuses", key)
		}
	}
	return nil
}
