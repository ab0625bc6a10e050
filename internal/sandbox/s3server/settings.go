package s3server

import (
	"cmp"
	"encoding/xml"
	"maps"
	"net/http"
)

// setting is one of a bucket's configuration documents.
type setting struct {
	// name and permission follow a verb in the names of the operation and of the IAM action.
	name, permission string
	// missing is the error code for a setting that is not there. Without one, S3 answers with the document unset.
	missing, unset string
	// encode and apply tie the document to BucketConfig. Without them it is only stored. A nil document deletes.
	encode func(*call) string
	apply  func(*BucketConfig, []byte) error
}

var settings = map[string]setting{
	"versioning":     {name: "BucketVersioning", encode: encodeVersioning, apply: applyVersioning},
	"encryption":     {name: "BucketEncryption", permission: "EncryptionConfiguration", encode: encodeEncryption, apply: applyEncryption},
	"requestPayment": {name: "BucketRequestPayment", encode: encodePayer, apply: applyPayer},
	"acl":            {name: "BucketAcl", encode: func(c *call) string { return c.newACLDocument(noDetails).String() }},
	"ownershipControls": {
		name: "BucketOwnershipControls", missing: "OwnershipControlsNotFoundError", encode: encodeOwnership, apply: applyOwnership,
	},
	"object-lock": {
		name: "ObjectLockConfiguration", permission: "BucketObjectLockConfiguration",
		missing: "ObjectLockConfigurationNotFoundError", encode: encodeObjectLock, apply: applyObjectLock,
	},
	"lifecycle": {
		name: "BucketLifecycleConfiguration", permission: "LifecycleConfiguration",
		missing: "NoSuchLifecycleConfiguration", encode: encodeLifecycle, apply: applyLifecycle,
	},
	"replication": {
		name: "BucketReplication", permission: "ReplicationConfiguration",
		missing: "ReplicationConfigurationNotFoundError", encode: encodeReplication, apply: applyReplication,
	},
	"policy":            {name: "BucketPolicy", missing: "NoSuchBucketPolicy"},
	"tagging":           {name: "BucketTagging", missing: "NoSuchTagSet"},
	"cors":              {name: "BucketCors", permission: "BucketCORS", missing: "NoSuchCORSConfiguration"},
	"website":           {name: "BucketWebsite", missing: "NoSuchWebsiteConfiguration"},
	"publicAccessBlock": {name: "PublicAccessBlock", permission: "BucketPublicAccessBlock", missing: "NoSuchPublicAccessBlockConfiguration"},
	"logging":           {name: "BucketLogging", unset: "<BucketLoggingStatus/>"},
	"accelerate":        {name: "BucketAccelerateConfiguration", permission: "AccelerateConfiguration", unset: "<AccelerateConfiguration/>"},
	"notification":      {name: "BucketNotificationConfiguration", permission: "BucketNotification", unset: "<NotificationConfiguration/>"},
}

// getOperation returns the operation that gets, puts or deletes the setting, by method, or the zero operation.
func (s setting) getOperation(method, parameter string) operation {
	permission := cmp.Or(s.permission, s.name)
	write := func(c *call) *apiError { return s.servePutOrDelete(c, parameter) }
	switch method {
	case http.MethodGet:
		return operation{Op("Get" + s.name), "s3:Get" + permission, func(c *call) *apiError { return s.serveGet(c, parameter) }}
	case http.MethodPut:
		return operation{Op("Put" + s.name), "s3:Put" + permission, write}
	case http.MethodDelete:
		return operation{Op("Delete" + s.name), "s3:Put" + permission, write}
	}
	return operation{}
}

func (s setting) serveGet(c *call, parameter string) *apiError {
	text := cmp.Or(c.config.documents[parameter], s.unset)
	if s.encode != nil {
		text = s.encode(c)
	}
	if text == "" {
		return newNotFoundError(s.missing)
	}
	c.sendXML([]byte(text))
	return nil
}

func (s setting) servePutOrDelete(c *call, parameter string) *apiError {
	if s.encode != nil && s.apply == nil {
		return newNotImplementedError("Changing this setting")
	}
	var err error
	c.bucket.Configure(func(config *BucketConfig) {
		if s.apply != nil {
			err = s.apply(config, c.Body)
		} else {
			config.documents = setMapEntry(maps.Clone(config.documents), parameter, string(c.Body))
		}
	})
	if err != nil {
		return newMalformedXMLError()
	}
	if c.http.Method == http.MethodDelete {
		c.status = http.StatusNoContent
	}
	return nil
}

// decodeSetting decodes an XML document. A nil document, of a setting that is being deleted, gives the zero value.
func decodeSetting[T any](document []byte) (value T, err error) {
	if document != nil {
		err = xml.Unmarshal(document, &value)
	}
	return value, err
}

func encodeVersioning(c *call) string {
	d := newDocument("VersioningConfiguration")
	d.writeOptional("Status", string(c.config.Versioning))
	return d.String()
}

func applyVersioning(config *BucketConfig, document []byte) error {
	request, err := decodeSetting[struct{ Status Versioning }](document)
	config.Versioning = cmp.Or(request.Status, config.Versioning)
	return err
}

func encodeEncryption(c *call) string {
	algorithm := "AES256"
	if c.config.KMSKey != "" {
		algorithm = kmsEncryption
	}
	d := newDocument("ServerSideEncryptionConfiguration")
	d.writeRaw("<Rule><ApplyServerSideEncryptionByDefault>")
	d.writeText("SSEAlgorithm", algorithm)
	if c.config.KMSKey != managedKey {
		d.writeOptional("KMSMasterKeyID", c.config.KMSKey)
	}
	d.closeElement("ApplyServerSideEncryptionByDefault")
	d.writeBool("BucketKeyEnabled", c.config.BucketKey)
	d.closeElement("Rule")
	return d.String()
}

func applyEncryption(config *BucketConfig, document []byte) error {
	request, err := decodeSetting[struct {
		Algorithm string `xml:"Rule>ApplyServerSideEncryptionByDefault>SSEAlgorithm"`
		Key       string `xml:"Rule>ApplyServerSideEncryptionByDefault>KMSMasterKeyID"`
		BucketKey bool   `xml:"Rule>BucketKeyEnabled"`
	}](document)
	config.KMSKey, config.BucketKey = "", request.BucketKey
	if request.Algorithm == kmsEncryption {
		config.KMSKey = cmp.Or(request.Key, managedKey)
	}
	return err
}

func encodePayer(c *call) string {
	payer := "BucketOwner"
	if c.config.RequesterPays {
		payer = "Requester"
	}
	return "<RequestPaymentConfiguration><Payer>" + payer + "</Payer></RequestPaymentConfiguration>"
}

func applyPayer(config *BucketConfig, document []byte) error {
	request, err := decodeSetting[struct{ Payer string }](document)
	config.RequesterPays = request.Payer == "Requester"
	return err
}

// encodeOwnership returns the bucket's OwnershipControls document, or "" if it has none.
func encodeOwnership(c *call) string {
	if c.config.Ownership == "" {
		return ""
	}
	return "<OwnershipControls><Rule><ObjectOwnership>" + c.config.Ownership + "</ObjectOwnership></Rule></OwnershipControls>"
}

func applyOwnership(config *BucketConfig, document []byte) error {
	request, err := decodeSetting[struct {
		Ownership string `xml:"Rule>ObjectOwnership"`
	}](document)
	config.Ownership = request.Ownership
	return err
}

// encodeLifecycle returns the bucket's lifecycle document, and sets the reply header for the minimum size of a transition.
func encodeLifecycle(c *call) string {
	c.setHeader("X-Amz-Transition-Default-Minimum-Object-Size", "all_storage_classes_128K")
	return c.config.LifecycleXML
}

func applyLifecycle(config *BucketConfig, document []byte) error {
	config.LifecycleXML = string(document)
	return nil
}

func encodeReplication(c *call) string { return c.config.ReplicationXML }

func applyReplication(config *BucketConfig, document []byte) error {
	config.ReplicationXML = string(document)
	return nil
}
