// Package nfs4 holds the numbers and small types of NFSv4.1 (RFC 8881), NFSv4.2 (RFC 7862, RFC 8276)
// and the Flex Files layout (RFC 8435). Names follow the RFCs.
package nfs4

// The RPC program, and the version of its callback program.
const (
	Program         = 100003
	Version         = 4
	CallbackVersion = 1
	ProcNull        = 0
	ProcCompound    = 1
)

// Op is an operation in a COMPOUND.
type Op uint32

// The operations that Terrace knows by name.
const (
	OpAccess            Op = 3
	OpClose             Op = 4
	OpCommit            Op = 5
	OpCreate            Op = 6
	OpDelegPurge        Op = 7
	OpDelegReturn       Op = 8
	OpGetAttr           Op = 9
	OpGetFH             Op = 10
	OpLink              Op = 11
	OpLock              Op = 12
	OpLockT             Op = 13
	OpLockU             Op = 14
	OpLookup            Op = 15
	OpLookupP           Op = 16
	OpNVerify           Op = 17
	OpOpen              Op = 18
	OpOpenDowngrade     Op = 21
	OpPutFH             Op = 22
	OpPutPubFH          Op = 23
	OpPutRootFH         Op = 24
	OpRead              Op = 25
	OpReadDir           Op = 26
	OpReadLink          Op = 27
	OpRemove            Op = 28
	OpRename            Op = 29
	OpRestoreFH         Op = 31
	OpSaveFH            Op = 32
	OpSecInfo           Op = 33
	OpSetAttr           Op = 34
	OpVerify            Op = 37
	OpWrite             Op = 38
	OpBackchannelCtl    Op = 40
	OpBindConnToSession Op = 41
	OpExchangeID        Op = 42
	OpCreateSession     Op = 43
	OpDestroySession    Op = 44
	OpFreeStateID       Op = 45
	OpGetDeviceInfo     Op = 47
	OpLayoutCommit      Op = 49
	OpLayoutGet         Op = 50
	OpLayoutReturn      Op = 51
	OpSecInfoNoName     Op = 52
	OpSequence          Op = 53
	OpTestStateID       Op = 55
	OpDestroyClientID   Op = 57
	OpReclaimComplete   Op = 58
	OpAllocate          Op = 59
	OpCopy              Op = 60
	OpDeallocate        Op = 62
	OpLayoutError       Op = 64
	OpLayoutStats       Op = 65
	OpSeek              Op = 69
	OpGetXattr          Op = 72
	OpSetXattr          Op = 73
	OpListXattrs        Op = 74
	OpRemoveXattr       Op = 75
	OpIllegal           Op = 10044
)

// The operations of the back channel.
const (
	CBGetAttr      Op = 3
	CBRecall       Op = 4
	CBLayoutRecall Op = 5
	CBSequence     Op = 11
	CBNotifyLock   Op = 13
)

// DefinedIn reports whether a minor version has the operation at all.
func (op Op) DefinedIn(minor uint32) bool {
	return op >= OpAccess && op <= OpReclaimComplete || minor >= 2 && op >= OpAllocate && op <= OpRemoveXattr
}
