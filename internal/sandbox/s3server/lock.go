package s3server

import (
	"cmp"
	"errors"
	"time"
)

const (
	legalHoldOn    = "ON"
	governanceMode = "GOVERNANCE"
	complianceMode = "COMPLIANCE"

	daysPerYear             = 365
	maxDefaultRetentionDays = 100 * daysPerYear
)

func isLockMode(mode string) bool { return mode == governanceMode || mode == complianceMode }

// encodeObjectLock returns the bucket's ObjectLockConfiguration document, or "" if Object Lock is disabled.
func encodeObjectLock(c *call) string {
	if !c.config.ObjectLock {
		return ""
	}
	d := newDocument("ObjectLockConfiguration")
	d.writeText("ObjectLockEnabled", "Enabled")
	if c.config.DefaultRetention > 0 {
		unit, count := "Days", int64((c.config.DefaultRetention+day-1)/day)
		if c.config.isRetentionInYears {
			unit, count = "Years", count/daysPerYear
		}
		d.writeRaw("<Rule><DefaultRetention>")
		d.writeText("Mode", cmp.Or(c.config.DefaultLockMode, complianceMode))
		d.writeNumber(unit, count)
		d.writeRaw("</DefaultRetention></Rule>")
	}
	return d.String()
}

// applyObjectLock enables Object Lock, which nothing disables, and replaces the default retention with document's, if any.
func applyObjectLock(config *BucketConfig, document []byte) error {
	request, err := decodeSetting[struct {
		ObjectLockEnabled string
		Rule              *struct {
			Mode  string `xml:"DefaultRetention>Mode"`
			Days  int32  `xml:"DefaultRetention>Days"`
			Years int32  `xml:"DefaultRetention>Years"`
		}
	}](document)
	if err != nil || request.ObjectLockEnabled != "Enabled" {
		return cmp.Or(err, errors.New("ObjectLockEnabled is not Enabled"))
	}
	if rule := request.Rule; rule == nil {
		config.DefaultRetention = 0
	} else {
		dayCount := int64(rule.Days) + int64(rule.Years)*daysPerYear
		if !isLockMode(rule.Mode) || rule.Days != 0 && rule.Years != 0 || dayCount < 1 || dayCount > maxDefaultRetentionDays {
			return errors.New("DefaultRetention needs a Mode, and either Days or Years of at most 100 years")
		}
		config.DefaultRetention, config.DefaultLockMode, config.isRetentionInYears = time.Duration(dayCount)*day, rule.Mode, rule.Years != 0
	}
	config.ObjectLock = true
	return nil
}

func (c *call) checkObjectLockEnabled() *apiError {
	if !c.config.ObjectLock {
		return newBadRequestError(codeInvalidRequest, "The bucket has no Object Lock configuration.")
	}
	return nil
}

// parseLock sets the legal hold and retention of d from a write's headers or the bucket's default, and checks their permissions.
func (c *call) parseLock(d *details) *apiError {
	var holdErr, retentionErr *apiError
	if hold := c.getHeader("X-Amz-Object-Lock-Legal-Hold"); hold != "" {
		d.legalHold = hold == legalHoldOn
		holdErr = cmp.Or(c.requirePermission("s3:PutObjectLegalHold", c.getTarget()), c.checkObjectLockEnabled())
	}
	if mode, until := c.getHeader("X-Amz-Object-Lock-Mode"), c.getHeader("X-Amz-Object-Lock-Retain-Until-Date"); mode != "" || until != "" {
		retentionErr = cmp.Or(c.requirePermission("s3:PutObjectRetention", c.getTarget()), c.setRetention(d, mode, until))
	} else if c.config.DefaultRetention > 0 {
		d.lockMode, d.lockUntil = cmp.Or(c.config.DefaultLockMode, complianceMode), c.now.Add(c.config.DefaultRetention)
	}
	return cmp.Or(holdErr, retentionErr)
}

// setRetention sets the lock mode and date of d. It rejects an invalid or shorter period, and a bucket without Object Lock.
func (c *call) setRetention(d *details, mode, date string) *apiError {
	until, err := time.Parse(time.RFC3339, date)
	switch {
	case !isLockMode(mode), err != nil, !until.After(c.now):
		return newBadRequestError(codeInvalidArgument, "A retention period needs a mode and a date in the future.")
	case until.Before(d.lockUntil):
		return newAccessDeniedError("The version is protected by object lock.")
	}
	d.lockMode, d.lockUntil = mode, until
	return c.checkObjectLockEnabled()
}

func (c *call) servePutObjectRetention() *apiError {
	request, err := decodeXMLBody[struct{ Mode, RetainUntilDate string }](c)
	if err != nil {
		return err
	}
	return c.editVersion(func(v *version) *apiError { return c.setRetention(v.details, request.Mode, request.RetainUntilDate) })
}

func (c *call) servePutObjectLegalHold() *apiError {
	request, err := decodeXMLBody[struct{ Status string }](c)
	if err != nil {
		return err
	}
	return c.editVersion(func(v *version) *apiError {
		v.legalHold = request.Status == legalHoldOn
		return c.checkObjectLockEnabled()
	})
}

func (c *call) serveGetObjectRetention() *apiError {
	v, err := c.readTarget()
	if err := cmp.Or(c.checkObjectLockEnabled(), err); err != nil {
		return err
	}
	if v.lockMode == "" {
		return newNotFoundError("NoSuchObjectLockConfiguration")
	}
	d := newDocument("Retention")
	d.writeText("Mode", v.lockMode)
	d.writeText("RetainUntilDate", formatISOTime(v.lockUntil))
	c.sendDocument(d)
	return nil
}

func (c *call) serveGetObjectLegalHold() *apiError {
	v, err := c.readTarget()
	if err := cmp.Or(c.checkObjectLockEnabled(), err); err != nil {
		return err
	}
	if !v.legalHold {
		return newNotFoundError("NoSuchObjectLockConfiguration")
	}
	d := newDocument("LegalHold")
	d.writeText("Status", legalHoldOn)
	c.sendDocument(d)
	return nil
}
