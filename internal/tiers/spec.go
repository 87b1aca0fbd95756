package tiers

// Tier is a class of storage.
type Tier string

// The tiers, fastest first.
const (
	NVMe Tier = "nvme"
	NAS  Tier = "nas"
	S3   Tier = "s3"
)

// Rank orders tiers: lower is faster.
func (t Tier) Rank() int {
	switch t {
	case NVMe:
		return 0
	case NAS:
		return 1
	default:
		return 2
	}
}

// Spec is a volume as its admin describes it. Its JSON is stored, and movers receive it, so it holds no secrets.
type Spec struct {
	Name string `json:"name"`
	// URL is an absolute folder, nfs://HOST[:PORT]/EXPORT[?mountport=N&rdmaport=N] or s3://BUCKET[/PREFIX].
	URL    string            `json:"url"`
	Tier   Tier              `json:"tier"`
	Labels map[string]string `json:"labels,omitempty"`

	// Host is the machine whose loss takes the volume with it: an export's server, the mds's
	// machine for a folder, and empty for S3.
	Host string `json:"host,omitempty"`
	// Addresses are IP addresses of an export's server, used in place of its name.
	Addresses []string `json:"addresses,omitempty"`
	// Aliases are further names, addresses and networks by which clients on Host show up.
	Aliases []string `json:"aliases,omitempty"`

	// Capacity caps the bytes that Terrace keeps on the volume. Zero means no cap.
	Capacity int64 `json:"capacity,omitempty"`
	// HighWater is the percentage of the volume above which files make room. Zero means the default.
	HighWater int `json:"high_water,omitempty"`
	// Bandwidth caps the bytes per second that all movers together read and write. Zero means no cap.
	Bandwidth int64 `json:"bandwidth,omitempty"`
	// Durability is in nines. Zero means the tier's default.
	Durability float64 `json:"durability,omitempty"`
	// Availability is in nines too, and has a default too.
	Availability float64 `json:"availability,omitempty"`
	// ReadSpeed is in bytes per second, as declared. Zero means unknown.
	ReadSpeed int64 `json:"read_speed,omitempty"`

	// Endpoint and Region locate an S3 service.
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
	// InstanceCredentials allows asking the cloud's metadata address for S3 credentials.
	InstanceCredentials bool `json:"instance_credentials,omitempty"`

	// Source is set for storage that was adopted in place. It stands in for the marker: it is the identity that
	// the root had then.
	Source string `json:"source,omitempty"`
}

// Marker is the identity that a volume carries, so that it is known wherever it is attached.
type Marker struct {
	// Cluster is the id of the namespace that owns the volume.
	Cluster string `json:"cluster"`
	// Volume is its number there, never reused.
	Volume uint32 `json:"volume"`
}

// MarkerError is the ErrWrongVolume of a volume that carries another marker.
type MarkerError struct{ Found Marker }

func (e *MarkerError) Error() string { return ErrWrongVolume.Error() }
func (e *MarkerError) Unwrap() error { return ErrWrongVolume }
