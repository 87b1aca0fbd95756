package tiers

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/internal/exam"
)

var errNoCredentials = fmt.Errorf("%w: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
	"or write ~/.aws/credentials, or allow instance credentials", exam.ErrNoCredentials)

// s3Credentials reads nothing until the first request.
func s3Credentials(spec Spec) *credentials.Credentials {
	chain := &credentialChain{sources: []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}}
	if spec.InstanceCredentials {
		chain.sources = append(chain.sources, &credentials.IAM{})
	}
	return credentials.New(chain)
}

// credentialChain takes the first source that has keys. Unlike the library's chain, it says why
// none has rather than going on as nobody.
type credentialChain struct {
	sources []credentials.Provider
	current credentials.Provider
}

func (c *credentialChain) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	c.current = nil
	failure := errNoCredentials
	for _, source := range c.sources {
		value, err := source.RetrieveWithCredContext(cc)
		if err == nil && value.AccessKeyID != "" && value.SecretAccessKey != "" {
			c.current = source
			return value, nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("%w (%w)", failure, err)
		}
	}
	return credentials.Value{}, failure
}

func (c *credentialChain) Retrieve() (credentials.Value, error) {
	return c.RetrieveWithCredContext(nil)
}

func (c *credentialChain) IsExpired() bool { return c.current == nil || c.current.IsExpired() }
