"""The words for each kind of reason. Those that need a decision are functions in `sentences`.

A field is one of the reason's, or `{name}` for its artifact and `{chip}` for its GPU. After the
colon stands one of `sentences.STYLES`.
"""

# What stands against a stack, or may go wrong with it.
_FIT = {
    "platform.other": "{name} is not built for {found:platform}.",
    "glibc.old": "Its wheel needs glibc {needed}, and this machine has {found}.",
    "macos.old": "On the GPU it needs macOS {needed}, and this Mac has {found}.",
    "python.unavailable": (
        "It has wheels only for Python {artifact.python:span}, which conda-forge does not offer "
        "for this platform."
    ),
    "python.other": "It has wheels for Python {artifact.python:span}, not for {needed:bare}.",
    "python.pin": "{found.place} has {found.written}, but {because:clauses}.",
    "packages.pin": "{found.place} has {found.written}, but {because:clauses}.",
    "packages.cuda": "The project was written for CUDA {needed:bare}, which also fits.",
    "fault.known": "{found.summary}",
    "jit.fault": "{found.summary}",
    "driver.ptx": (
        "The driver must compile this build's kernels for the {gpu.name}, which needs driver "
        "{driver} or later. {host:driver} reads their format, PTX, up to version {found}, and "
        "they are PTX {needed}."
    ),
    "branch.profile": (
        "The {gpu.name} is a virtual GPU whose profile has no CUDA. It needs a profile of the Q or "
        "C series."
    ),
    "branch.profile-8q": (
        "The {gpu.name} is a virtual GPU whose profile has no CUDA. It needs the 8Q profile."
    ),
    "branch.wsl": "{chip}, which WSL2 does not support.",
    "branch.late": "{chip}, which NVIDIA's drivers support only up to version {needed}.",
    "branch.early": "{chip}, which needs driver {driver} or later. {host:driver} is older.",
    "kernels.vendor": (
        "{name} is a {artifact:runtime} build, and the {gpu.name} is another vendor's GPU."
    ),
    "kernels.arch": (
        "The {gpu.name} is {gpu:arch}. {name} has kernels for {artifact.archs:,list} only."
    ),
    "kernels.wsl": "The {gpu.name} is {gpu:arch}, which this ROCm does not support in WSL2.",
    "kernels.unasked": (
        "{name} has no kernels for this GPU. It may run with another GPU's kernels; to try that, "
        "add --require-gpu."
    ),
    "kernels.spare": "This GPU is meant to drive a screen. To compute on it, add --require-gpu.",
    "kernels.integrated": "It is the integrated GPU, and would slow the others down.",
    "kernels.renumbered": (
        "{chip}, whose JetPack supports CUDA {needed} and later, not {found:minor}."
    ),
    "kernels.jetson": "{chip}, a Jetson, which needs a build made for it, such as JetPack's.",
    "kernels.cuda-late": (
        "{chip}, which CUDA dropped after {needed}. {name} is built on CUDA {artifact.cuda:minor}."
    ),
    "kernels.cuda-early": (
        "{chip}, which needs CUDA {needed:short} or later. {name} is built on CUDA "
        "{artifact.cuda:minor}."
    ),
    "kernels.lacking": "{chip}. {name} has kernels for {found:capabilities} only.",
    "kernels.compiler": (
        "{chip}. {name} compiles its kernels with CUDA {artifact.cuda:minor}, which does not "
        "support that GPU."
    ),
    "libraries.lacking": (
        "{chip}. {name} needs {found.name} {found.version:minor}, which has no kernels for it."
    ),
    "compiled.needs-gpu": "{found.name} needs an NVIDIA GPU, and this is a plan for the CPU.",
    "compiled.vendor": "{found.name} is written in CUDA, so envfit has it only for NVIDIA's GPUs.",
    "compiled.platform": "{found:package} is not available for {needed:platform}.",
    "compiled.gpu": (
        "{chip}. {found:package} supports only compute capability {needed:capabilities}."
    ),
    "compiled.ptx": "{found:package} has no native kernels for this GPU. {because:text}",
    "compiled.glibc": (
        "The wheel of {found:package} needs glibc {needed}, and this machine has "
        "{host.machine.glibc}."
    ),
    "compiled.python": "{found:package} needs Python {needed:span}.",
    "compiled.conflict": "{found.name} must be {needed.works} here, because {needed.summary}.",
    "compiled.against": "{needed:form}.",
    "sharing.conflict": (
        "{because[0].artifact:label} needs {because[0]}, and {because[1].artifact:label} needs "
        "{because[1]}."
    ),
    "sharing.no-python": "They have no Python in common.",
    "machine.unknown-gpu": "envfit does not know the compute capability of the {gpu.name}.",
    "machine.no-driver": "{host:subject} has no NVIDIA driver.",
    "machine.broken-driver": "{host:subject} has a driver that does not work.",
    "machine.withheld": "No GPU was allocated to this process.",
    "machine.note": "{found}",
    "caveat.ceiling": (
        "{host:driver} supports CUDA up to {host.ceiling}. CUDA {artifact.cuda:minor} normally "
        "runs on it too (minor-version compatibility). To avoid relying on that, add "
        "--strict-driver."
    ),
    "caveat.far-jit": (
        "{name} has no native kernels for the {gpu.name}, so the driver must compile them from "
        "code for an older GPU generation. The first run can take many minutes, and may fail."
    ),
    "caveat.compiler": (
        "The compilers of CUDA {artifact.cuda:minor} do not support the {gpu.name}. Prebuilt "
        "kernels run; those compiled at run time, and your own extensions, may not."
    ),
    "caveat.stand-in": (
        "{name} has no kernels for the {gpu.name}, so envfit sets HSA_OVERRIDE_GFX_VERSION to use "
        "those for a {found}. Users report that this works; AMD does not support it."
    ),
    "caveat.unhidden": (
        "On Windows envfit cannot hide the {gpu.name}, as it cannot tell that GPU's number. If a "
        "program picks it, set HIP_VISIBLE_DEVICES to the number that 'envfit verify' gives the "
        "other GPU."
    ),
    # The caveats, once they have come true.
    "driver.ceiling": (
        "{host:driver} supports CUDA up to {host.ceiling:minor}, and cannot compile kernels that "
        "come from a later CUDA."
    ),
    "jit.far": (
        "{chip}. {name} has no native kernels for it, so the driver must compile them from code "
        "for an older GPU generation."
    ),
    "kernels.unknown-to-compiler": (
        "{chip}, which the compiler of CUDA {artifact.cuda:minor} does not support."
    ),
    "libraries.newest": (
        "The newest {found.name} that {name} accepts no longer supports the {gpu.name}, which "
        "needs {found.cap}."
    ),
}

# What stands against another tool's pins, or leaves them in doubt. `found` is a pinned package.
_PINNED = {
    "pinned.platform": "It has no packages for {needed:platform}.",
    "pinned.nothing": "It names no GPU package that envfit knows, for {needed:platform}.",
    "pinned.loose": "{found.name} is not pinned ({found.place}), so each install may differ.",
    "pinned.twice": "{found} and {needed} install the same files, so one overwrites the other.",
    "pinned.unknown": "envfit does not know this build of {found} ({found.place}).",
    "pinned.which": "{found.place} does not say which build of {found} to install.",
    "pinned.foreign": "{found} comes from {found.sources[0]}, whose builds envfit does not know.",
    "pinned.no-wheel": "{found} ({found.place}) has no wheel for {needed:platform}.",
    "pinned.no-python": "{found} ({found.place}) has no wheel for Python {needed:span}.",
    "pinned.glibc": (
        "The wheel of {found} needs glibc {needed}, and this machine has {host.machine.glibc}."
    ),
    "pinned.cpu": (
        "On {host.machine.platform:platform} it installs the CPU build of {name}, which leaves the "
        "{hardware} idle."
    ),
    "pinned.unsupplied": (
        "{name} needs {needed}, which is not among the pinned packages. It runs only where that "
        "is already installed."
    ),
    "pinned.library": "{name} needs {needed}, and {found.place} has {found}.",
    "pinned.variant": "{found} is built for {needed}, but {name} is built for {artifact.variant}.",
    "pinned.label": "{found} is built for a different PyTorch or CUDA than {artifact:label}.",
    "pinned.by-python": (
        "The answer depends on the Python version. It does not fit with Python {needed:span}. "
        "{because:text}"
    ),
    "pinned.image": "envfit does not know what the image {found.name} contains.",
    "pinned.image-driver": (
        "The image {found.name} starts only with a driver for CUDA {found.demands:minor}, which "
        "is {driver} or later. {host:driver} supports CUDA up to {host.ceiling:minor}."
    ),
    "pinned.image-exempt": (
        "The image {found.name} is for CUDA {found.demands:minor}. {host:driver} supports CUDA up "
        "to {host.ceiling:minor}. On this data-centre GPU, NVIDIA's forward compatibility may "
        "still run it."
    ),
    "pinned.compiles": "{found} is compiled as it is installed, so the machine needs a compiler.",
    "pinned.remedy": "{name} may need more setup than installing its packages. {found.summary}",
    "pinned.assumed": "No driver is listed, so this assumes {driver} or later.",
    "pinned.stand-in": (
        "{name} has no kernels for this {hardware}. It is reported to run there with "
        "HSA_OVERRIDE_GFX_VERSION={needed}, which a lock does not set."
    ),
}

# Parts of a sentence.
_CLAUSES = {
    "needs.cuda": "CUDA {needed}",
    "needs.cudnn": "cuDNN {needed}",
    "needs.python": "Python {needed:span}",
    "needs.package": "{needed}",
    "limit.needs": "it needs {found}",
    "limit.remedy": "it needs {found}. {because[0].found.summary:clause}",
    "limit.conflict": "{found:conflict}",
    "limit.compiled": "{because[0]}",
    "limit.learnt": "the other packages need {found}",
    "limit.follows": "{name} goes with {found}{needed}",
    "limit.code": "the code needs {found}",
    "limit.release": "this is {name}",
    "limit.other-pins": "the other pinned packages need Python {found}",
    "limit.pythons": "it has wheels for Python {artifact.python:span}",
    "limit.wheels": "for Python {found[1]} there are wheels only of {found[0]}{needed}",
    "limit.companion": "the framework needs {found}{needed}",
    "limit.no-companion": "no release of {found} works with the framework",
    "left-out.marker": "the marker after the semicolon is for another platform or Python",
    "left-out.label": (
        "PyPI has no builds with such a label. The plain {found.name} is installed instead"
    ),
    "left-out.no-wheels": "there are no wheels for {needed}",
    "left-out.page": (
        "the wheels there are not for {artifact.name} {artifact.version}+{artifact.variant}"
    ),
    "left-out.optional": (
        "that part of the project is optional. To install it, add --extra or --group"
    ),
    "left-out.replaced": "--with takes priority",
    "left-out.stack": "envfit chooses the framework's build and its GPU libraries itself",
    "left-out.host": "PyPI does not have it",
}

# Why there is no plan.
_REFUSALS = {
    "request.no-such-gpu": "There is no GPU {needed} to hide: {host.machine.name} has {found}.",
    "request.all-hidden": "--hide-gpu leaves no GPU.",
    "request.no-framework": "No framework was named, and no code imports one.",
    "request.project-has-none": "The project {found.path} names no framework, and imports none.",
    "refusal.require-gpu": (
        "No GPU that a framework can use was found, and --require-gpu asks for one."
    ),
    "refusal.ambiguous": (
        "Several different GPUs are sold as {gpu.name}, and no build runs on all of them."
    ),
    "refusal.as-asked": "{needed:asked} cannot be installed as asked.",
    "refusal.driver": (
        "{needed:asked} cannot run on this {hardware} with driver {host.machine.driver}."
    ),
    "refusal.gpu": "{needed:asked} cannot run on this {hardware}.",
    "refusal.compiled": "{found:package} cannot run on this {hardware}.",
    "refusal.compiled-as-asked": "{found:package} cannot be installed as asked.",
    "refusal.stack": "These packages do not fit this machine.",
    "refusal.unknown-release": "envfit does not know {needed:asked}.",
    "refusal.needs-gpu": "{needed:asked} needs a GPU; it has no CPU build.",
    "refusal.no-cpu-build": "{needed:asked} has no CPU build for {found:platform}.",
    "refusal.no-gpu-build": "{needed:asked} has no GPU build for {found:platform}.",
    "refusal.no-vendor-build": (
        "envfit knows no build of {needed:asked} for this {hardware} on "
        "{host.machine.platform:platform}."
    ),
    "refusal.together": "{needed:asked,and} cannot share an environment on this machine.",
    "known.releases": "It knows the releases from {found[0]} to {found[1]}.",
    "known.nothing": "Its data has no release of this framework.",
    "known.variants": "The builds that it knows are {found:,list}.",
    "known.frameworks": "It does know a build of {found:title,and}.",
    "known.unserved": "{found.summary}",
    "known.no-release": "envfit knows no build of {name} for it. {because:text}",
    "known.container": "The vendor's container {found.image} has it, with kernels for this GPU.",
    "known.last-container": (
        "No container has it for this GPU either: the last one, {found.image}, is older than the "
        "GPU."
    ),
    "known.platforms": "It has such a build for {found:platform,and}.",
    "project.pin": "{found.place} asks for {found.written}.",
    "project.api": "The code needs {needed:api} for {found:use}. {needed.advice}",
    "hint.cpu": "For the CPU build, use --cpu.",
    "hint.frameworks": "Add --framework, with one of: {found:,list}.",
    "hint.capability": (
        "Look it up with 'nvidia-smi --query-gpu=compute_cap --format=csv', and give the number "
        "to --gpu."
    ),
    "hint.driver": "If the driver was just updated, reboot. Otherwise install it again.",
    "hint.chips": (
        "The name can mean {found:generation,or}. To find out which, run 'envfit detect' on that "
        "machine."
    ),
    "hint.add-release": "To add a newer release, run 'envfit matrix add {needed.name}==VERSION'.",
    "passed.build": "{artifact:label}:",
    "passed.build-on": "On {machines:names}: {artifact:label}:",
    "passed.conflict": "It needs {because[0]}, and {because[1].artifact:name} needs {because[1]}.",
    "passed.compiles": "With this build, {found:,and} would have to be compiled.",
    "passed.second": "It fits, but another build suits this machine better.",
    "passed.repackaged": (
        "It fits only as {artifact.packager}'s build, and envfit prefers an official one."
    ),
    "passed.makeshift": "It has no kernels for this GPU, and would have to use another GPU's.",
    "passed.unofficial": "It fits only as a build that is not officially supported.",
    "passed.faulty": "It has a known bug on this machine.",
    "passed.far-jit": (
        "The driver would have to compile its kernels from code for an older GPU generation."
    ),
    "fleet.holder": "{because:text}",
    "fleet.last-resort": "{found:stack} fits there only as a last resort.",
    "fleet.apart": (
        "{found:stack} fits there, but not with the Python and the GPUs that it must share."
    ),
}

# What leads up to the plan of an alternative.
_ADVICE = {
    "advice.same": "Build a new environment:",
    "advice.python": "With another Python:",
    "advice.build": "With another build:",
    "advice.packages": "Without the conflicting pins:",
    "advice.lax-driver": "Without --strict-driver:",
    "advice.some-gpus": "Without --all-gpus:",
    "advice.all-gpus": "For every GPU:",
    "advice.gpu": "On the GPU:",
    "advice.jit": "Let the driver compile the kernels, although that is reported to fail:",
    "advice.one-on-cpu": "With {found:title} on the CPU:",
    "advice.same-api": "Keeps {found.name}:",
    "advice.same-api-wsl": "Keeps {found.name}, in WSL2:",
    "advice.leaving": "{found.leaving}",
    "advice.chip": "If it is {found:generation,or}:",
    "advice.without": "Without {found:,and}:",
    "advice.earlier-api": "With an earlier {found.name}, which has a different API:",
    "advice.wheels": "With nothing to compile:",
    "advice.toolchain": "With a compiler that envfit installs:",
    "advice.third-party": "With unofficial wheels from {found.name}:",
    "advice.wsl": "In WSL2:",
    "advice.cuda-compat": (
        "Keep the driver, and add NVIDIA's cuda-compat package for CUDA {needed} or later, if "
        "that package supports your driver's version. Then:"
    ),
}

# What a plan says of itself.
_NOTES = {
    "why.not-newer": "{name} was not chosen. {because:text}",
    "why.last-build": (
        "envfit knows no later {artifact.name:title} for this {hardware}. {because:text}"
    ),
    "why.packager": "This is {artifact.packager}'s build of {name}.",
    "why.cap": "{found.cap}: later releases of {found.name} have no kernels for this GPU.",
    "why.makers-wheel": (
        "{name} comes as a wheel from its authors' site. If the wheel is missing there, envfit "
        "compiles the package."
    ),
    "why.toolchain": "A compiler is installed in the environment, for {found:,and}.",
    "warning.build": "{name} has no wheel for these versions, so it is compiled{found:duration}.",
    "warning.no-toolchain": "To compile {found:,and}, the machine needs {needed:tools}.",
    "warning.compiled-jit": (
        "{name} has no native kernels for the {gpu.name}, so the driver compiles them at first use."
    ),
    "why.untried": "envfit has not tested {name}, so its dependencies are resolved as of {found}.",
    "why.files": "The requirements come from {found:,list}.",
    "why.imports": (
        "The project has no dependency file, so the packages were chosen from its imports."
    ),
    "why.api": "The code needs {needed:api}, because it uses {found:use}.",
    "why.day-asked": "Unpinned packages are resolved as of {found}, as you asked.",
    "why.day-chosen": (
        "Unpinned packages are resolved as of {found}, shortly after this release. For another "
        "date, use --as-of."
    ),
    "why.day-pinned": (
        "Unpinned packages are resolved as of {found}, because {needed.line.place} has "
        "{needed.line.written}. For another date, use --as-of."
    ),
    "why.day-changed": (
        "Unpinned packages are resolved as of {found}, because git shows that {needed.line.place} "
        "last changed on {needed.day}. For another date, use --as-of."
    ),
    "why.day-superseded": (
        "Unpinned packages are resolved as of {found}, until which {needed} was the newest "
        "release. For another date, use --as-of."
    ),
    "why.day-followed": (
        "Unpinned packages are resolved as of {found}, because the project's packages must match "
        "{name}. For another date, use --as-of."
    ),
    "why.day-locked": "Unpinned packages are resolved as of {found}, as in the lock.",
    "why.line": "{found.place} has {found.written}.",
    "why.imported": "These were added because the code imports them: {found:imported,list}.",
    "warning.patch": "{found.package} needs an edit, because {found.summary}. {found.patch}",
    "why.waiting": (
        "envfit did not choose {needed:release,and}, so that all machines share a release and a "
        "Python."
    ),
    "why.driver": "It needs driver {driver} or later.",
    "warning.no-gpu": "No GPU was found, so this is the plain CPU build.",
    "warning.no-card": "{name} is a {artifact:runtime} build, as asked, and no GPU was found.",
    "warning.other-vendor": (
        "An environment supports only one vendor's GPUs. This one is for the "
        "{host.cards[0].gpu.name}, and leaves GPU {found}, the {gpu.name}, idle."
    ),
    "warning.cpu-kernels": (
        "{name} has no kernels for this {hardware}, so its own operations run on the CPU."
    ),
    "idle.unknown": (
        "envfit does not know the {gpu.name}, and leaves it idle. If you know its architecture, "
        "give that instead, as in --gpu gfx1100."
    ),
    "idle.gpu": "{artifact.name:title} leaves the {hardware} idle. {because:text}",
    "warning.invisible": (
        "{host:visible} hides these GPUs at the moment. The plan assumes that they will be visible."
    ),
    "warning.hidden": "GPU {found}, the {gpu.name}, is hidden. {because:text}",
    "warning.new-capability": (
        "Compute capability {capability} is not in envfit's data, so this answer follows CUDA's "
        "general rules."
    ),
    "warning.new-driver": (
        "Driver {driver} is newer than envfit's data, so this answer follows CUDA's general rules."
    ),
    "warning.fault": "{name} has a known bug on this machine. {found.summary}",
    "warning.two-cudnns": (
        "These frameworks bring cuDNN {found:,and}, and a process uses only the one that loads "
        "first. Import the framework with the newer cuDNN first."
    ),
    "warning.note": "{artifact.note}",
    "warning.unofficial": "This build of {name} is not officially supported.",
    "warning.unchecked": (
        "envfit knows this build of {name} only from documentation, and has not checked it "
        "against {artifact.index:index}."
    ),
    "warning.failed-trial": (
        "{name} failed envfit's test install on {artifact.trial_date}. {artifact.trial_note}"
    ),
    "warning.package": "{found.name}: {found.note}",
    "warning.variant": (
        "envfit could not check that {found} has a {artifact.variant} build. If it has none, "
        "PyPI's is installed, and its kernels may not load."
    ),
    "warning.api-gone": (
        "These lines need {needed:api}, and will fail: {found:lines}. {needed.advice}"
    ),
    "warning.api-unheld": (
        "{found:use} needs {needed:api}, which this plan cannot provide. {needed.advice}"
    ),
    "warning.imported": (
        "Some files import {found:title}, which this plan does not install. If you need it, add "
        "--framework {found}."
    ),
    "warning.on-cpu": (
        "{found:title} stays on the CPU, as in the project. To run it on the GPU, add --framework "
        "{found}."
    ),
    "warning.unpinned": (
        "No file says which {found:title} the project was written for. If its README does, add "
        "--framework {found}==VERSION."
    ),
    "warning.era": "The project pins {found.name}, but this plan has {name}. {found.leaving}",
    "warning.before-release": (
        "{found:stack} came out after {needed}, so its dependencies may be newer than that date "
        "too."
    ),
    "warning.split": (
        "The machines get different releases, because none within a year of the newest suits them "
        "all. {because:holders} will have {found[0]:release,and} on Python {found[1]}, and the "
        "others {needed[0]:release,and} on Python {needed[1]}."
    ),
}

TEMPLATES = _FIT | _PINNED | _CLAUSES | _REFUSALS | _ADVICE | _NOTES
