"""Every `pp` and `tl` function. Provenance, the report and the command all read this."""

from .tools import cluster, compare, embed, lineages, markers, names, quality, transfer, waveforms

# In the order of an analysis, which is that of the report's methods.
TOOLS = {
    tool.name: tool
    for tool in (
        quality.QUALITY,
        embed.NORMALIZE,
        embed.FILTER,
        embed.EMBED,
        cluster.NEIGHBORS,
        cluster.CLUSTER,
        markers.MARKERS,
        names.ANNOTATE,
        compare.COMPARE,
        cluster.LAYOUT,
        transfer.CLASSIFY,
        transfer.PROJECT,
        lineages.PSEUDOTIME,
        lineages.TRENDS,
        waveforms.ZSCORE,
        waveforms.PCA,
        waveforms.SHALLOW,
        waveforms.REDUCTIONS,
    )
}
