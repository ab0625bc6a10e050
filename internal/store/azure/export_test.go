package azure

var FormatTagCondition = formatTagCondition
