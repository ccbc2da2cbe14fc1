//! The derive macro of oxmpi. Use it as `oxmpi::Element`.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, parse_macro_input, parse_quote};

/// Lets a struct be sent and received, if it is `Copy` and each of its fields is an `Element`.
///
/// Fields travel in the order in which they are declared, without padding. A `#[repr(C)]` struct
/// that has no padding is copied whole, which is fastest.
#[proc_macro_derive(Element)]
pub fn derive_element(input: TokenStream) -> TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> syn::Result<proc_macro2::TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        let reason = "only a struct can be an `Element`, since a peer may send any bytes: \
                      send an integer and convert it, or use the feature `serde`";
        return Err(Error::new(name.span(), reason));
    };

    if input.generics.type_params().next().is_some() {
        let bounds = &mut input.generics.make_where_clause().predicates;
        bounds.push(parse_quote!(
            Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
        ));
        for ty in data.fields.iter().map(|field| &field.ty) {
            bounds.push(parse_quote!(#ty: ::oxmpi::Element));
        }
    }
    let (parameters, arguments, bounds) = input.generics.split_for_impl();

    let fields = data.fields.iter().zip(data.fields.members()).map(|(field, member)| {
        let ty = &field.ty;
        let shape = quote_spanned!(ty.span()=> <#ty as ::oxmpi::Element>::SHAPE);
        quote!((::core::mem::offset_of!(Self, #member), #shape))
    });
    // An attribute macro below the derive could add a field, or change one's type.
    let (members, types) =
        (Vec::from_iter(data.fields.members()), data.fields.iter().map(|field| &field.ty));
    let unchanged = quote! {
        let _ = |value: Self| Self { #(#members: {
            let actual = ::oxmpi::__derive::type_at(&raw const value.#members);
            let _: ::core::marker::PhantomData<*mut #types> = actual;
            value.#members
        }),* };
    };
    let label = name.unraw().to_string();

    // The shape lists every field where the compiler put it, and each accepts any bytes.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::oxmpi::Element for #name #arguments #bounds {
            const SHAPE: &'static ::oxmpi::__derive::Shape = &::oxmpi::__derive::Shape::structure(
                #label,
                ::core::mem::size_of::<Self>(),
                const { #unchanged &[#(#fields),*] },
            );
        }
        ::oxmpi::__single_value_buffer!([#parameters] #name #arguments [#bounds]);
        ::oxmpi::__register_type_name!(#label);
    })
}
