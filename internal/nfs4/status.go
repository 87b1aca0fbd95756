package nfs4

import "strconv"

// Status is the result of an operation. Any but OK serves as an error.
type Status uint32

// OK is success.
const OK Status = 0

// The errors.
const (
	ErrPerm                  Status = 1
	ErrNoEnt                 Status = 2
	ErrIO                    Status = 5
	ErrNXIO                  Status = 6
	ErrAccess                Status = 13
	ErrExist                 Status = 17
	ErrXDev                  Status = 18
	ErrNotDir                Status = 20
	ErrIsDir                 Status = 21
	ErrInval                 Status = 22
	ErrFBig                  Status = 27
	ErrNoSpc                 Status = 28
	ErrROFS                  Status = 30
	ErrMLink                 Status = 31
	ErrNameTooLong           Status = 63
	ErrNotEmpty              Status = 66
	ErrDQuot                 Status = 69
	ErrStale                 Status = 70
	ErrBadHandle             Status = 10001
	ErrBadCookie             Status = 10003
	ErrNotSupp               Status = 10004
	ErrTooSmall              Status = 10005
	ErrServerFault           Status = 10006
	ErrBadType               Status = 10007
	ErrDelay                 Status = 10008
	ErrSame                  Status = 10009
	ErrDenied                Status = 10010
	ErrExpired               Status = 10011
	ErrLocked                Status = 10012
	ErrGrace                 Status = 10013
	ErrShareDenied           Status = 10015
	ErrClidInUse             Status = 10017
	ErrMoved                 Status = 10019
	ErrNoFileHandle          Status = 10020
	ErrMinorVersMismatch     Status = 10021
	ErrStaleClientID         Status = 10022
	ErrOldStateID            Status = 10024
	ErrBadStateID            Status = 10025
	ErrNotSame               Status = 10027
	ErrSymlink               Status = 10029
	ErrAttrNotSupp           Status = 10032
	ErrNoGrace               Status = 10033
	ErrReclaimConflict       Status = 10035
	ErrBadXDR                Status = 10036
	ErrLocksHeld             Status = 10037
	ErrOpenMode              Status = 10038
	ErrBadOwner              Status = 10039
	ErrBadName               Status = 10041
	ErrOpIllegal             Status = 10044
	ErrBadIOMode             Status = 10049
	ErrBadLayout             Status = 10050
	ErrBadSession            Status = 10052
	ErrBadSlot               Status = 10053
	ErrCompleteAlready       Status = 10054
	ErrConnNotBoundToSession Status = 10055
	ErrLayoutTryLater        Status = 10058
	ErrLayoutUnavailable     Status = 10059
	ErrNoMatchingLayout      Status = 10060
	ErrRecallConflict        Status = 10061
	ErrUnknownLayoutType     Status = 10062
	ErrSeqMisordered         Status = 10063
	ErrSequencePos           Status = 10064
	ErrReqTooBig             Status = 10065
	ErrRepTooBig             Status = 10066
	ErrRepTooBigToCache      Status = 10067
	ErrRetryUncachedRep      Status = 10068
	ErrTooManyOps            Status = 10070
	ErrOpNotInSession        Status = 10071
	ErrClientIDBusy          Status = 10074
	ErrSeqFalseRetry         Status = 10076
	ErrEncrAlgUnsupp         Status = 10079
	ErrNotOnlyOp             Status = 10081
	ErrWrongType             Status = 10083
	ErrDelegRevoked          Status = 10087
	ErrUnionNotSupp          Status = 10090
	ErrNoXattr               Status = 10095
	ErrXattr2Big             Status = 10096
)

func (s Status) Error() string { return "NFS4 status " + strconv.Itoa(int(s)) }
